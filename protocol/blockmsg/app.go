package blockmsg

// Requests name their application as Protocol Buffers do, so that one check serves both.

// GetApp returns AppID.
func (m *OpenBlocks) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *UploadBlock) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *RegisterExecutor) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *RemoveBlocks) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *FetchShuffleBlocks) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *GetLocalDirsForExecutors) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *PushBlockStream) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *FinalizeShuffleMerge) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *FetchShuffleBlockChunks) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *DiagnoseCorruption) GetApp() string { return m.AppID }

// GetApp returns AppID.
func (m *RemoveShuffleMerge) GetApp() string { return m.AppID }
