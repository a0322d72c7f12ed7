package yonder;

/** What runs a region's atomics. */
public enum Atomics { CPU, NIC }
