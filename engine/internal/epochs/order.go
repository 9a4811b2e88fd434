package epochs

// OutOfOrder reports whether the epochs of a batch's neighbours are in order, and its own does not lie between them.
// A batch from before there were epochs has None, and may lie anywhere.
func OutOfOrder(before, epoch, after int32) bool {
	return epoch != None && max(before, 0) <= after && (epoch < before || epoch > after)
}
