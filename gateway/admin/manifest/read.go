package manifest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file finds the YAML files of a folder.

// Read parses a YAML file, or all those in a folder and its subfolders as one.
// Getenv gives the value of a ${VARIABLE}.
func Read(path string, getenv func(string) string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	names := []string{path}
	if info.IsDir() {
		names, err = yamlFiles(path, []fs.FileInfo{info})
		if err != nil {
			return nil, err
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("the folder %s has no .yaml or .yml file", path)
		}
	}
	texts := make([]Text, len(names))
	for i, name := range names {
		dir, err := filepath.Abs(filepath.Dir(name))
		if err != nil {
			return nil, err
		}
		texts[i].Source = Source{Name: name, Dir: dir, Getenv: getenv}
		texts[i].YAML, err = os.ReadFile(name) //nolint:gosec // the person who runs the command names the path
		if err != nil {
			return nil, err
		}
	}
	file, err := ParseAll(path, texts)
	if err != nil {
		return nil, err
	}
	file.Folder, file.IsFolder = path, info.IsDir()
	if !file.IsFolder {
		file.Folder = filepath.Dir(path)
	}
	return file, nil
}

// yamlFiles lists the YAML files in and under a folder, by name. Above holds that folder and those that led to it.
//
// It follows links and skips hidden names. So it finds each file of a Kubernetes ConfigMap once, by the link to it,
// and under a path that stays the same when the ConfigMap is updated.
func yamlFiles(folder string, above []fs.FileInfo) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		// A stdio server may be installed beside the file that names it, and packages have YAML of their own.
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		if err != nil { // A broken link may have led to policies, so it is not skipped.
			return nil, fmt.Errorf("reading the folder %s: %w", folder, err)
		}
		extension := strings.ToLower(filepath.Ext(path))
		switch {
		case info.IsDir():
			if slices.ContainsFunc(above, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
				return nil, fmt.Errorf("%s is a link to a folder that it is in", path)
			}
			inner, err := yamlFiles(path, append(above, info))
			if err != nil {
				return nil, err
			}
			names = append(names, inner...)
		case extension != ".yaml" && extension != ".yml":
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a regular file", path)
		default:
			names = append(names, path)
		}
	}
	return names, nil
}
