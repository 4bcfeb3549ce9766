//! What a merge would do, for a terminal and as JSON.
