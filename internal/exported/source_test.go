package exported

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// A publicPackage is read from its source, for all platforms at once, so that nothing is compiled.
type publicPackage struct {
	dir     string
	imports []string
	doc     *doc.Package
}

func isInternal(importPath string) bool {
	return slices.Contains(strings.Split(importPath, "/"), "internal")
}

// publicPackages finds the packages that another module can import and that export something.
func publicPackages(t *testing.T) (packages []publicPackage) {
	t.Helper()
	module := os.DirFS("../..")
	positions := token.NewFileSet()
	files := map[string][]*ast.File{}
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case name != "." && strings.HasPrefix(base, "."), base == "testdata", isInternal(name):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case err != nil, !strings.HasSuffix(name, ".go"), strings.HasSuffix(name, "_test.go"):
			return err
		}
		source, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
		files[path.Dir(name)] = append(files[path.Dir(name)], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for dir, files := range files {
		documented, err := doc.NewFromFiles(positions, files, dir)
		if err != nil {
			t.Fatal(err)
		}
		p := publicPackage{dir: dir, imports: documented.Imports, doc: documented}
		if documented.Name != "main" && len(p.declarations()) > 0 {
			packages = append(packages, p)
		}
	}
	return packages
}

// declarations returns one line for each exported name, sorted.
func (p publicPackage) declarations() []string {
	lines := slices.Concat(valueLines(p.doc.Consts), valueLines(p.doc.Vars), funcLines(p.doc.Funcs))
	for _, t := range p.doc.Types {
		lines = slices.Concat(lines, typeLines(t), valueLines(t.Consts), valueLines(t.Vars), funcLines(t.Funcs), funcLines(t.Methods))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func valueLines(groups []*doc.Value) (lines []string) {
	for _, group := range groups {
		for _, spec := range group.Decl.Specs {
			value := spec.(*ast.ValueSpec)
			for _, name := range value.Names {
				if name.IsExported() {
					lines = append(lines, strings.TrimSpace(fmt.Sprint(group.Decl.Tok, " ", name, " ", typeText(value.Type))))
				}
			}
		}
	}
	return lines
}

func funcLines(funcs []*doc.Func) (lines []string) {
	for _, f := range funcs {
		declared := "func " + f.Name
		if f.Recv != "" {
			declared = "method " + strings.TrimPrefix(f.Recv, "*") + "." + f.Name
		}
		lines = append(lines, declared+strings.TrimPrefix(typeText(f.Decl.Type), "func"))
	}
	return lines
}

func typeLines(t *doc.Type) []string {
	spec := t.Decl.Specs[0].(*ast.TypeSpec)
	if spec.Assign.IsValid() {
		return []string{"type " + t.Name + " = " + typeText(spec.Type)}
	}
	switch underlying := spec.Type.(type) {
	case *ast.StructType:
		return append(memberLines(t.Name, underlying.Fields), "type "+t.Name+" struct")
	case *ast.InterfaceType:
		return append(memberLines(t.Name, underlying.Methods), "type "+t.Name+" interface")
	default:
		return []string{"type " + t.Name + " " + typeText(underlying)}
	}
}

func memberLines(owner string, members *ast.FieldList) (lines []string) {
	for _, member := range members.List {
		text := typeText(member.Type)
		if member.Tag != nil {
			text += " " + member.Tag.Value
		}
		if len(member.Names) == 0 {
			lines = append(lines, "member "+owner+" embeds "+text)
		}
		for _, name := range member.Names {
			lines = append(lines, "member "+owner+"."+name.Name+" "+text)
		}
	}
	return lines
}

// typeText prints a type without the names of parameters and results, which callers do not depend on.
func typeText(t ast.Expr) string {
	if t == nil {
		return ""
	}
	ast.Inspect(t, func(n ast.Node) bool {
		if f, ok := n.(*ast.FuncType); ok {
			dropNames(f.Params)
			dropNames(f.Results)
		}
		return true
	})
	return types.ExprString(t)
}

func dropNames(fields *ast.FieldList) {
	if fields == nil {
		return
	}
	var unnamed []*ast.Field
	for _, field := range fields.List {
		for range max(1, len(field.Names)) {
			unnamed = append(unnamed, &ast.Field{Type: field.Type})
		}
	}
	fields.List = unnamed
}
