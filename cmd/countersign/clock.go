//go:build !testclock

package main

import "time"

func clock() time.Time { return time.Now() }
