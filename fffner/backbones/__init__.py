"""Pre-trained networks: loading them, splitting words into their pieces, and running them on a device."""
