"""The operator's link: its folder, its certificates, its members and its programs."""
