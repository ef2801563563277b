"""Ask a person about the photos whose labels would teach most."""
