"""Tags, expr-lang, `when` and `depends`. No I/O."""
