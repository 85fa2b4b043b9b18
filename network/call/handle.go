package call

import (
	"context"

	"github.com/blockd/blockd/network"
)

// Handle answers the method's calls, of every kind but uploads and downloads.
// An *[Error] that the handler returns reaches the caller as it is.
func (m Method[Request, Reply]) Handle(
	services *Services, handler func(context.Context, Request) (Reply, error), options ...Option,
) {
	m.register(services, plain, options, func(ctx context.Context, _ *incoming, request Request) (Reply, error) {
		return handler(ctx, request)
	})
}

// HandleUpload answers the method's uploads. The handler reads the body as it
// arrives; what it leaves is skipped.
func (m Method[Request, Reply]) HandleUpload(
	services *Services, handler func(context.Context, Request, *network.Loan) (Reply, error), options ...Option,
) {
	m.register(services, upload, options, func(ctx context.Context, in *incoming, request Request) (Reply, error) {
		return handler(ctx, request, in.body)
	})
}

// HandleDownload answers the method's downloads. A file range goes by sendfile,
// after the handler has returned and left its pool.
func (m Method[Request, Reply]) HandleDownload(
	services *Services, handler func(context.Context, Request) (Reply, network.Body, error), options ...Option,
) {
	m.register(services, download, options, func(ctx context.Context, in *incoming, request Request) (reply Reply, err error) {
		reply, in.stream, err = handler(ctx, request)
		return reply, err
	})
}

func (m Method[Request, Reply]) register(
	services *Services, kind shape, options []Option, handler func(context.Context, *incoming, Request) (Reply, error),
) {
	services.add(m.spec, kind, options, func(ctx context.Context, in *incoming, encoded []byte) ([]byte, error) {
		request, err := m.request.decode(encoded)
		if err != nil {
			return nil, Errorf(Invalid, "the request cannot be decoded: %w", err)
		}
		reply, err := handler(ctx, in, request)
		if err != nil {
			return nil, err
		}
		return m.reply.encode(reply)
	})
}
