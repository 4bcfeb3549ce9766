//! The plan as a pull request comment.
