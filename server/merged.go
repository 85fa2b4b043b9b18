package server

import (
	"errors"

	"github.com/blockd/blockd/protocol"
)

var errNoMerging = errors.New("this server merges no blocks")

func (d dispatcher) MergedMeta(partition protocol.MergedBlockMetaRequest) error {
	handler := d.handlers.MergedMeta
	if handler == nil {
		return d.conn.Refuse(partition.ID, errNoMerging)
	}
	request, err := d.admit(int64(len(partition.AppID)))
	if err != nil {
		return err
	}
	d.offReader(request, func() {
		chunks, bitmaps, err := handler(d.conn.Context(), request, partition)
		if err != nil {
			d.answer(partition.ID, nil, err)
		} else if err := d.conn.RespondWithMergedMeta(partition.ID, chunks, bitmaps); err != nil {
			d.conn.Abort(err)
		}
	})
	return nil
}
