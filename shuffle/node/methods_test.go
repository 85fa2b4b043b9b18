package node

// Methods lists the named calls that the node answers.
func (n *Node) Methods() []string { return n.handlers.Services.Methods() }
