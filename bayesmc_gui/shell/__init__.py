"""The parts of the main window around the editor and the views: files, menus, preferences and help."""
