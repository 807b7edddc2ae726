"""Pages and plots. Each page is one file that needs no network."""
