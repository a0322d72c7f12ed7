/** Jetty over Yonder: {@link yonder.jetty.YonderConnector} serves, and {@link yonder.jetty.YonderHttpClient} asks. */
package yonder.jetty;
