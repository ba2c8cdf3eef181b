"""The display's state machine, and the link, codecs and clock that simulate its surroundings."""
