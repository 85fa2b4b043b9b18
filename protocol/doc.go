// Package protocol is the transport layer of Apache Spark's wire protocol:
// messages are appended to bytes and parsed from bytes, with no sockets, files
// or goroutines. Package blockmsg has the messages that travel inside its RPCs.
//
// A message is a head followed by a body of raw bytes, which may be absent:
//
//	i64 frameLength | i8 type | fields | body
//	<------------- head -------------->
//
// The structs describe the head and the size of the body, so a body never has to
// be in memory. The frame length counts its own eight bytes, and the body too
// except in [StreamResponse] and [UploadStream], whose bodies can therefore pass
// 2 GiB. Callers need not care which: to send, write what Append gives and then
// BodySize bytes; to receive, give [ParsePrefix] the first [PrefixSize] bytes,
// give the message's Parse the first HeadLength bytes, and read BodySize more.
//
// In the layouts, numbers are signed and big-endian, and a str or bytes is an
// i32 count followed by that many bytes. As in Spark's decoder, bytes that a
// frame has after its last field are ignored.
package protocol
