//! tidegate over the Model Context Protocol: a server of bounded tools, and a proxy for other servers.
