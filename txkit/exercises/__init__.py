"""Quizzes and checked exercises. Each lesson has its own in `lessons/`."""
