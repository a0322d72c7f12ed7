package yonder;

/** The kind of link that a node is set to use. */
public enum Transport { AUTO, SHM, TCP, VERBS }
