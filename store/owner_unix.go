//go:build unix

package store

import (
	"os"
	"path/filepath"
	"syscall"
)

// GiveToFolderOwner hands a file that root has made to the owner of its folder. Otherwise a command that is run with
// sudo would leave a file that the service cannot open. It does nothing for any other user.
func GiveToFolderOwner(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	folder, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	file, err := os.Lstat(path)
	if err != nil {
		return err
	}
	owner, made := folder.Sys().(*syscall.Stat_t), file.Sys().(*syscall.Stat_t)
	// A file with a second name was not made here, and may be any of root's.
	isLinked := !file.IsDir() && made.Nlink > 1
	if owner.Uid == 0 || made.Uid != 0 || isLinked {
		return nil
	}
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
