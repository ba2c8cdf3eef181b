"""What each command does once its arguments are parsed: it joins data, modules, callbacks and reports."""
