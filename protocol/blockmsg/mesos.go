package blockmsg

import "github.com/blockd/blockd/protocol/internal/wire"

// RegisterDriver starts a driver's heartbeats to the Mesos shuffle service, which Spark 4 dropped.
//
//	str appId | i64 heartbeatTimeoutMs
type RegisterDriver struct {
	AppID              string
	HeartbeatTimeoutMs int64
}

func (*RegisterDriver) Type() Type { return TypeRegisterDriver }

func (m *RegisterDriver) Append(dst []byte) []byte {
	dst = append(dst, byte(m.Type()))
	dst = wire.AppendString(dst, m.AppID)
	return wire.AppendInt64(dst, m.HeartbeatTimeoutMs)
}

func parseRegisterDriver(r *wire.Reader) Message {
	return &RegisterDriver{AppID: r.String("appId"), HeartbeatTimeoutMs: r.Int64("heartbeatTimeoutMs")}
}

// ShuffleServiceHeartbeat tells the Mesos shuffle service that a driver is alive.
//
//	str appId
type ShuffleServiceHeartbeat struct {
	AppID string
}

func (*ShuffleServiceHeartbeat) Type() Type { return TypeShuffleServiceHeartbeat }

func (m *ShuffleServiceHeartbeat) Append(dst []byte) []byte {
	dst = append(dst, byte(m.Type()))
	return wire.AppendString(dst, m.AppID)
}

func parseShuffleServiceHeartbeat(r *wire.Reader) Message {
	return &ShuffleServiceHeartbeat{AppID: r.String("appId")}
}
