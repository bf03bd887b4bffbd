"""The sandbox route: programs that must really run do so in a container, on the view's files."""
