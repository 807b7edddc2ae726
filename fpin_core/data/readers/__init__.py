"""Users' files as labelled samples, and what is amiss in them."""
