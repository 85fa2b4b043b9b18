package sparkfiles

import (
	"fmt"
	"os"
	"path/filepath"
)

const mergeDir = "merge_manager"

// PushingManager is the shuffle manager that an executor registers when it pushes, and its
// application has no attempt. The two surplus braces are Spark's.
const PushingManager = `org.apache.spark.shuffle.sort.SortShuffleManager:{"mergeDir":"` + mergeDir + `"}}}`

// MakeMergeDirs makes the directories that [PushingManager] names, as such an executor does,
// and returns them. Spark's merger makes none itself.
func (e Executor) MakeMergeDirs() (Executor, error) {
	merged := Executor{SubDirs: e.SubDirs}
	for _, dir := range e.Dirs {
		dir = filepath.Join(filepath.Dir(dir), mergeDir)
		for sub := range e.SubDirs {
			if err := os.MkdirAll(fmt.Sprintf("%s/%02x", dir, sub), 0o750); err != nil {
				return Executor{}, err
			}
		}
		merged.Dirs = append(merged.Dirs, dir)
	}
	return merged, nil
}
