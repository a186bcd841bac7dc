//! Bindings to the installed UCX's UCT and UCS.
