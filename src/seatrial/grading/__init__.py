"""`case.answer_and_grade` for one case, and `stored` for answers that are already known."""
