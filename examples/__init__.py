"""A package, as Opacus installs one called `examples` that would hide a bare folder."""
