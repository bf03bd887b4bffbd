"""Making a root file system from a container image, a tar file or a directory."""
