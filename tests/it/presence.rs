//! Whether the user is there, and whether they have seen an end.
