"""Reading data sets into a cache of arrays on disk. Nothing here needs torch to read it back."""
