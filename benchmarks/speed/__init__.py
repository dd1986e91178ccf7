"""Times every feature through each interface. See docs/speed.md."""
