//go:build inprocess

package main

import "example.com/minime/inprocess"

func init() { start = inprocess.Start }
