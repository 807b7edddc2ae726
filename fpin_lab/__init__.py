"""Running and studying federations. A real node loads none of this."""
