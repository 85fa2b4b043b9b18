// Package blockmsg has the twenty block-transfer messages of Apache Spark 3.5 and 4.
// Each travels as the body of an RPC or one-way message of package protocol, or
// as the meta of an upload.
//
// A message is a type byte and then its fields, with no length of its own:
//
//	i8, i32, i64  signed, big-endian
//	bool          one byte; anything but 0 is true
//	str, bytes    i32 count, then that many bytes
//	T[]           i32 count, then that many elements
//	bitmap        a 32-bit Roaring bitmap in the portable format, with no length before it
//
// An executor sends [RegisterExecutor] once. A reducer sends [FetchShuffleBlocks],
// gets a [StreamHandle], and fetches that stream's chunks with transport messages.
//
// [Parse] checks each count against the bytes at hand before it allocates,
// and checks that parallel arrays agree in length.
// Whether the values make sense is for the receiver to judge.
package blockmsg
