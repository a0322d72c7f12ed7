package yonder;

/** What a tenant may do with a region. Each level includes those before it. */
public enum Access { READ, WRITE, MASTER }
