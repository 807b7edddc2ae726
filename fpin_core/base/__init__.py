"""What every other part needs: errors, files, money, seeds and plug-ins."""
