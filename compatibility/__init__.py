"""Lists what Yonder makes public, and compares that with the records. See docs/compatibility.md."""
