package main

import "os"

// readerHasLeft is always false on Windows, where a closed pipe shows only at the next write.
func readerHasLeft(*os.File) bool { return false }
