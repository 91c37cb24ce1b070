"""The quizzes and checks of each lesson, in modules named after it."""
