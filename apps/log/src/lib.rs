//! A shared atomic log whose holders run no log code.
