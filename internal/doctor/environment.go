package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// environment is a Worker's variables: the doctor's own, under those that spark-env.sh sets.
// That script is read, never run, so only plain assignments are understood.
type environment struct {
	script   string
	assigned map[string]variable
}

type variable struct {
	value string
	// origin names the variable, and where it was set.
	origin string
	// opaque says that only running the script would tell the whole value.
	opaque bool
}

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)(\+?)=((?:"[^"]*"|'[^']*'|[^\s"';])*)`)
	shellWord  = regexp.MustCompile(`"[^"]*"|'[^']*'|[^"']+`)
)

// readEnvironment looks for spark-env.sh beside Spark's file.
func readEnvironment(sparkConf string) environment {
	if sparkConf == "" {
		return environment{}
	}
	script := filepath.Join(filepath.Dir(sparkConf), "spark-env.sh")
	text, _ := os.ReadFile(script) // most installations have none
	return parseEnvironment(script, string(text))
}

func parseEnvironment(script, text string) environment {
	env := environment{script, map[string]variable{}}
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		name, value := match[1], match[3]
		if match[2] == "+" {
			value = "${" + name + "}" + value
		}
		env.assigned[name] = env.evaluate(name, value)
	}
	return env
}

func (env environment) evaluate(name, text string) variable {
	v := variable{origin: name + " in " + env.script}
	for _, word := range shellWord.FindAllString(text, -1) {
		if word[0] == '\'' {
			v.value += word[1 : len(word)-1]
			continue
		}
		v.opaque = v.opaque || strings.Contains(word, "$(") || strings.Contains(word, "`")
		v.value += os.Expand(strings.Trim(word, `"`), func(used string) string {
			other := env.get(used)
			v.opaque = v.opaque || other.opaque || (other.value == "" && used != name)
			return other.value
		})
	}
	return v
}

func (env environment) get(name string) variable {
	if v, found := env.assigned[name]; found {
		return v
	}
	return variable{value: os.Getenv(name), origin: name}
}

// unreadable reports a check that cannot be made without v.
func (e *exam) unreadable(check Check, v variable) {
	e.note(check, Unchecked, "%s is computed, and the doctor runs no script", v.origin).
		mend("write its value out")
}
