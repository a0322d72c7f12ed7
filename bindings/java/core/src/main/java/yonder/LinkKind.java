package yonder;

/** A way to reach another node. */
public enum LinkKind { SHM, TCP, VERBS }
