package store

// GiveToFolderOwner does nothing on Windows, where a new file takes over the permissions of its folder.
func GiveToFolderOwner(string) error { return nil }
