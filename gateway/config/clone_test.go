package config_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

// fill puts the text and the number into every field that a value has, through one element of each slice and map. It
// keeps the pointers, slices and maps that are there already.
func fill(t *testing.T, v reflect.Value, text string, number int64) {
	t.Helper()
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(number == 1)
	case reflect.Int, reflect.Int64:
		v.SetInt(number)
	case reflect.Uint8:
		v.SetUint(uint64(text[0]))
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		fill(t, v.Elem(), text, number)
	case reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		fill(t, v.Index(0), text, number)
	case reflect.Map:
		key, value := reflect.Zero(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		} else {
			value.Set(v.MapIndex(key))
		}
		fill(t, value, text, number)
		v.SetMapIndex(key, value)
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(time.Unix(number, 0)))
			return
		}
		for field, value := range v.Fields() {
			if !field.IsExported() {
				t.Fatalf("Clone cannot copy the unexported field %s of %s", field.Name, v.Type())
			}
			fill(t, value, text, number)
		}
	default:
		t.Fatalf("this test and Clone do not know %s", v.Type())
	}
}

func TestACloneIsEqualAndSharesNothing(t *testing.T) {
	var original, twin config.Tenant
	fill(t, reflect.ValueOf(&original), "first", 1)
	fill(t, reflect.ValueOf(&twin), "first", 1)
	clone := original.Clone()
	assert.Equal(t, reflect.DeepEqual(clone, &original), true, "the clone is equal")
	fill(t, reflect.ValueOf(clone), "second", 2)
	assert.Equal(t, clone.Servers[0].Catalog.Pinned.Tools[0].Name, "second")
	assert.Equal(t, reflect.DeepEqual(original, twin), true, "the original is unchanged")
}
