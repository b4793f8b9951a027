"""Events, files, the fold and the bundle format. Nothing here uses the network."""
