package config

import (
	"reflect"
)

// This file copies a configuration. It uses reflection so that a new field cannot be forgotten, and because decoding
// thousands of stored items again takes several times as long.

// Clone returns a copy of the tenant that shares nothing which could be changed.
func (t *Tenant) Clone() *Tenant {
	clone := *t
	unshare(reflect.ValueOf(&clone).Elem())
	return &clone
}

// unshare replaces each pointer, slice and map inside an addressable value by a copy. It leaves unexported fields
// alone. Only time.Time has any, and it cannot be changed.
func unshare(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which a copy does not need.
			field := v.Field(i)
			if field.CanSet() {
				unshare(field)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(copyOf(v.Elem()).Addr())
		}
	case reflect.Slice:
		if !v.IsNil() {
			v.Set(copyOfSlice(v))
		}
	case reflect.Map:
		if !v.IsNil() {
			v.Set(copyOfMap(v))
		}
	default: // It is held by value.
	}
}

// copyOf returns an addressable copy of any value.
func copyOf(v reflect.Value) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	unshare(clone)
	return clone
}

func copyOfSlice(v reflect.Value) reflect.Value {
	clone := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(clone, v)
	if v.Type().Elem().Kind() == reflect.Uint8 { // Raw JSON is long, and its bytes need no further look.
		return clone
	}
	for i := range clone.Len() {
		unshare(clone.Index(i))
	}
	return clone
}

func copyOfMap(v reflect.Value) reflect.Value {
	clone := reflect.MakeMapWithSize(v.Type(), v.Len())
	for key, value := range v.Seq2() {
		clone.SetMapIndex(key, copyOf(value))
	}
	return clone
}
