"""The decoy's web server. It serves the view's files to clients inside the site."""
