"""Times every route group, page and command, at a usual size and at ten times that."""
