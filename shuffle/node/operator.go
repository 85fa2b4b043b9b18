package node

import (
	"context"

	"github.com/blockd/blockd/protocol/nodepb"
	"github.com/blockd/blockd/shuffle/internal/access"
	"github.com/blockd/blockd/shuffle/internal/operator"
)

func (n *Node) answerOperator(services access.Services) {
	access.HandleForOperators(services, operator.Status, func(context.Context, *nodepb.StatusRequest) (*nodepb.Status, error) {
		return n.Status(), nil
	})
}
