//! What a turn did: its files, its quota, its answers and its cost.
