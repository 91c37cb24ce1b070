"""One module for each lesson, named after it."""
